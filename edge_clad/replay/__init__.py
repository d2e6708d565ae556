"""The paper's memory module: how samples are encoded, and which of them the byte budget keeps."""
