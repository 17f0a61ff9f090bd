"""The durable monitor under the HTTP service and the Kafka consumer."""
