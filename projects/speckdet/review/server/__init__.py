"""The server of `speckdet review`: a `Review`, its imagery and the page, over HTTP."""
