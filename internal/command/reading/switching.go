package reading

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/replay/stage"
	"github.com/sideband-perf/sideband/perfdata"
)

// RegisterSwitches adds --switch-on and the flags that go with it.
func (f *Flags) RegisterSwitches(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.filter.switchOn, "switch-on", "", "keep samples only from a hit of this `event` on")
	flags.StringVar(&f.filter.switchOff, "switch-off", "", "leave out samples from a hit of this `event` on")
	flags.BoolVar(&f.filter.showSwitches, "show-on-off-events", false, "keep the hits that switch on and off too")
}

func (f *filterFlags) switching(events []perfdata.Event) (s stage.Switching, err error) {
	s.Show = f.showSwitches
	if s.On, err = findEvents(events, f.switchOn); err != nil {
		return s, fmt.Errorf("--switch-on: %w", err)
	}
	if s.Off, err = findEvents(events, f.switchOff); err != nil {
		return s, fmt.Errorf("--switch-off: %w", err)
	}
	if s.Show && !s.Any() {
		return s, cli.Usagef("--show-on-off-events goes with --switch-on or --switch-off")
	}
	return s, nil
}

// findEvents returns the events that have a name, with or without their terms and modifiers.
func findEvents(events []perfdata.Event, name string) (found []int32, err error) {
	name = strings.TrimSpace(name)
	if name == "" {
		return nil, nil
	}
	var all []string
	for i, e := range events {
		rest, ok := strings.CutPrefix(strings.ToLower(e.Name), strings.ToLower(name))
		modifiers := strings.HasPrefix(rest, ":") && strings.Trim(rest[1:], "ukhigpsdwe") == ""
		if ok && (rest == "" || rest[0] == '/' || modifiers) {
			found = append(found, int32(i))
		}
		all = append(all, e.Name)
	}
	if found == nil {
		return nil, fmt.Errorf("the recording has no event %s. It has %s", name, strings.Join(all, ", "))
	}
	return found, nil
}
