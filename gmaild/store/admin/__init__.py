"""What admins made and did: registrations, directories, links and the audit log."""
