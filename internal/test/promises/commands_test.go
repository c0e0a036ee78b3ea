//go:build releases

package promises

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// A section of the help is a heading and its indented lines.
	section = regexp.MustCompile(`(?m)^(\S.*):\n((?:  .*\n)+)`)
	// The groups are the shorthand, the name and the placeholder of the value.
	flagLine = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--\S+)(?: (\S+))?`)
)

func checkCommands(t *testing.T, old, current version) {
	wantKept(t, commands(t, old), commands(t, current))
}

// commands reads the commands and their flags from the help, which stays put when the source is rearranged.
func commands(t *testing.T, v version) surface {
	found := surface{}
	dir := t.TempDir()
	var visit func(words string)
	visit = func(words string) {
		command := "sideband" + words
		found.add(command, "a command")
		help := v.run(t, dir, words+" --help").Stdout

		_, flags, _ := strings.Cut(help, "\nFlags:\n")
		for _, match := range flagLine.FindAllStringSubmatch(flags, -1) {
			shorthand, name, placeholder := match[1], match[2], match[3]
			found.add(command+" "+name, valueForm(placeholder))
			if placeholder == "count" { // A plain switch may become one that counts, but not the reverse.
				found.add(command+" "+name+" repeated", "counts")
			}
			if shorthand != "" {
				found.add(command+" "+shorthand, "short for "+name)
			}
		}
		_, sections, _ := strings.Cut(help, "\nUsage:\n")
		for _, match := range section.FindAllStringSubmatch(sections, -1) {
			if slices.Contains([]string{"Aliases", "Examples", "Flags", "Global Flags"}, match[1]) {
				continue
			}
			for line := range strings.Lines(match[2]) {
				visit(words + " " + strings.Fields(line)[0])
			}
		}
	}
	visit("")
	return found
}

func valueForm(placeholder string) string {
	switch {
	case placeholder == "" || placeholder == "count":
		return "without a value"
	case strings.Contains(placeholder, "[="):
		return "with an optional value"
	default:
		return "with a value"
	}
}
