"""The pages for people: from a file to a report, and the API's documentation."""
