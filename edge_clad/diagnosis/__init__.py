"""Questions about a station on this machine: does it work, and does it fit?"""
