"""Where frames come from: cameras, video files and watched folders."""
