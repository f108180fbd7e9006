"""Who is behind a shared account, and what they want next."""
