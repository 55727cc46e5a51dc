"""The HTTP server, and the wire formats that it speaks."""
