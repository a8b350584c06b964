"""A reader's review of a result: verdicts, added lesions, and the sign-off that replaces it."""
