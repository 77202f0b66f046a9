"""The little that Etude knows of English and Chinese. It knows no domain."""
