"""Runs services' pods as real processes: KServe's downloader, an S3 store, and the model servers that can run here."""
