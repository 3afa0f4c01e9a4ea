"""What any daemon needs, and nothing about mail: time, queues, files, logs and metrics."""
