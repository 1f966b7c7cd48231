"""Issues and pull requests, on GitHub and Gitea."""
