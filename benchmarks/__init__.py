"""Speed, memory and quality against peers. docs/performance.md has the commands."""
