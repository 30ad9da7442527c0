"""GitHub Actions and GitLab CI."""
