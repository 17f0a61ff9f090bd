"""The Kafka and Spark transports, which decode input for a `Monitor` and encode its output."""
