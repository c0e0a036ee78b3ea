package sys

import (
	"errors"
	"os"
	"strings"
)

// ErrForeignProc reports a /proc whose numbers are not those that our system calls use.
var ErrForeignProc = errors.New("/proc belongs to another PID namespace, where a number means another process")

// ForeignProcFix says what to do about [ErrForeignProc].
const ForeignProcFix = "To give this namespace its own: unshare --mount-proc sideband ..."

// CheckProc returns [ErrForeignProc] if /proc was mounted in another PID namespace than ours.
func CheckProc() error {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		// A /proc that we do not appear in still has the first process of its own namespace.
		if _, firstErr := os.Stat("/proc/1"); errors.Is(err, os.ErrNotExist) && firstErr == nil {
			return ErrForeignProc
		}
		return nil
	}
	// The line has our number in that namespace, and in each one below it down to ours.
	_, rest, _ := strings.Cut(string(status), "\nNSpid:")
	numbers, _, _ := strings.Cut(rest, "\n")
	if len(strings.Fields(numbers)) > 1 {
		return ErrForeignProc
	}
	return nil
}
