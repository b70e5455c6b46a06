"""The event format: bytes in, bytes out. It opens no files."""
