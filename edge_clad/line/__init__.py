"""A running station: frames in, results out to the log and MQTT, and learning in the background."""
