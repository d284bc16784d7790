"""What every process is given: batching, wake-ups, outbound HTTP and logging."""
