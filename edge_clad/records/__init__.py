"""What a station remembers of its work: results, pictures, changes and downtime, with reports and drift."""
