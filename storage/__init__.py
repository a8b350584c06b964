"""The SQL schema and its migrations, the job queue and the file store."""
