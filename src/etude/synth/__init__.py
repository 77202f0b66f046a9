"""The compiler: from recorded runs to pipelines. It performs no I/O."""
