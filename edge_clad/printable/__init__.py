"""Documents for people to read, sign and file: one HTML file each, with its charts and pictures inside."""
