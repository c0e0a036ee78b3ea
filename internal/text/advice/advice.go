// Package advice fits advice to the user and the command that it is given to.
package advice

import (
	"os"
	"regexp"
	"strings"
)

// Gain says how to get a capability. Root, who can lack one in a container or a service, is not told to become root.
func Gain(capability string) string { return gain(capability, os.Geteuid() == 0) }

func gain(capability string, root bool) string {
	if root {
		return "give the service or container " + capability + ", which root lacks here"
	}
	return "run as root, or with " + capability
}

// Without leaves out the sentences of a message that name any of the flags or commands, and are not its first.
func Without(message string, unavailable ...string) string {
	var kept strings.Builder
	sentences := regexp.MustCompile(`(?s).+?(\. |\n|$)`).FindAllString(message, -1)
	for i, sentence := range sentences {
		possible := true
		for _, word := range unavailable {
			possible = possible && !strings.Contains(sentence, word)
		}
		if possible || i == 0 {
			kept.WriteString(sentence)
		} else if strings.HasSuffix(sentence, "\n") && !strings.HasSuffix(kept.String(), "\n") {
			kept.WriteByte('\n')
		}
	}
	return strings.TrimSpace(kept.String())
}
