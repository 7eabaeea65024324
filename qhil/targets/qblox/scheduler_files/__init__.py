"""Drafts a lab's files from the JSON of qblox-scheduler or quantify-scheduler."""
