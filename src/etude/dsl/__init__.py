"""The one small language in which pipelines write their arguments and their guards."""
