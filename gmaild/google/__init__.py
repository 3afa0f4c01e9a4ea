"""Every call to Google. Errors are classified here, once, by what the caller must do."""
