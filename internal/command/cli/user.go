package cli

import (
	"errors"
	"strings"
)

// SetUser returns the setter of -u. It refuses an empty name, which is most likely an unset
// variable, and would otherwise widen the target to the whole machine.
func SetUser(user *string) func(string) error {
	return func(name string) error {
		if strings.TrimSpace(name) == "" {
			return errors.New("it names no user")
		}
		*user = name
		return nil
	}
}
