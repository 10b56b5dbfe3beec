package view

import (
	"fmt"

	"cofferdam/internal/host/audit"
)

// Verdict tells what verifying the log found.
func Verdict(v audit.Verdict) string {
	var s story
	if len(v.Problems) == 0 {
		s.WriteString("The audit log is intact.\n")
		s.fact("Checked", fmt.Sprintf("lines %d, calls %d, files %d", v.Lines, v.Calls, v.Files))
		s.fact("Head", v.Head)
		s.fact("Key", v.PublicKey)
	} else {
		s.WriteString("The audit log FAILED verification. Keep a copy of it, and compare it with a backup.\n")
	}
	s.fact("Log", v.Log)
	section(&s, "Problems", v.Problems, itself)
	section(&s, "Notes", v.Notes, itself)
	return s.String()
}
