"""Pictures: finding, decoding, resizing, outlining and drawing them. numpy and OpenCV only."""
