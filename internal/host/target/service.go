package target

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sideband-perf/sideband/internal/host/synth"
	"github.com/sideband-perf/sideband/perf"
	"github.com/sideband-perf/sideband/record"
)

// family returns some processes and their descendants, but not this process or the command that it runs.
func family(pids []int) []int { return new(synth.System).Descendants(pids, os.Getpid()) }

// running leaves out the processes that have ended, and only wait for their parent.
func running(pids []int) []int {
	return slices.DeleteFunc(pids, func(pid int) bool {
		s := readStatus(pid)
		return s.started == "" || s.zombie && s.threads == "1"
	})
}

func (f Flags) user() (*Target, error) {
	name := strings.TrimSpace(f.User)
	uid, err := lookUpUser(name)
	if err != nil {
		return nil, err
	}
	t := &Target{Kind: Processes, User: name, Notices: f.overridden("-u"), IDs: running(processesOf(uid))}
	if len(t.IDs) == 0 {
		return nil, fmt.Errorf("-u: user %s has no processes", name)
	}
	return t, t.choose(nil, func() []int {
		if f.Descendants {
			return family(processesOf(uid))
		}
		return processesOf(uid)
	})
}

// lookUpUser reads the file itself: with cgo, os/user asks the C library, which a static binary must not.
func lookUpUser(name string) (uint32, error) {
	number := name
	accounts, _ := os.ReadFile("/etc/passwd") // Without it, only numbers work.
	for line := range strings.Lines(string(accounts)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) > 2 && fields[0] == name {
			number = fields[2]
			break
		}
	}
	uid, err := strconv.ParseUint(number, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("-u: /etc/passwd has no user %q. Give the number that id -u prints for it", name)
	}
	return uint32(uid), nil
}

// processesOf returns the processes that have an effective user id, but not this one or its descendants.
func processesOf(uid uint32) []int {
	pids, _ := allProcesses() // Without /proc there are none, which is an error too.
	own := family([]int{os.Getpid()})
	return slices.DeleteFunc(pids, func(pid int) bool {
		var stat unix.Stat_t
		return unix.Stat("/proc/"+strconv.Itoa(pid), &stat) != nil || stat.Uid != uid || slices.Contains(own, pid)
	})
}

// choose aims the target at the processes that find lists. Unless it was named, one that may
// not be measured, such as a user's ssh-agent, is left out with a notice.
func (t *Target) choose(named []int, find func() []int) (err error) {
	found := running(find())
	refused := slices.DeleteFunc(slices.Clone(found), func(pid int) bool {
		return slices.Contains(named, pid) || !isRefused(pid)
	})
	switch {
	case len(refused) == len(found): // Opening the events will say why.
		refused = nil
	case len(refused) > 0:
		t.Notices = append(t.Notices, fmt.Sprintf(
			"no permission to measure %d of the %d processes: %s. Leaving those out.",
			len(refused), len(found), someOf(refused)))
	}
	t.Threads, err = perf.ChosenThreads(func() []int {
		return slices.DeleteFunc(running(find()), func(pid int) bool { return slices.Contains(refused, pid) })
	})
	return err
}

func isRefused(pid int) bool {
	attr := record.Attr{
		Type: record.PMUSoftware, Config: record.SoftwareDummy,
		Flags: record.FlagExcludeKernel | record.FlagExcludeHypervisor,
	}
	list, err := perf.Open(perf.Target{Threads: perf.NewThreads(pid)}, []record.Spec{{Attr: attr}}, perf.Options{})
	if err == nil {
		_ = list.Close() // It has counted nothing.
	}
	return errors.Is(err, fs.ErrPermission)
}

// noteChildren tells of the descendants that -p alone leaves out, which may do all of a server's work.
func (t *Target) noteChildren() {
	others := running(slices.DeleteFunc(family(t.IDs), func(pid int) bool { return slices.Contains(t.IDs, pid) }))
	if len(others) > 0 {
		t.Notices = append(t.Notices, fmt.Sprintf(
			"the target already has child processes, which are not measured: %s. To include them, add --descendants",
			someOf(others)))
	}
}

// someOf lists the first few pids.
func someOf(pids []int) string {
	const most = 5
	var words []string
	for _, pid := range pids[:min(most, len(pids))] {
		words = append(words, strconv.Itoa(pid))
	}
	if len(pids) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(pids)-most)
	}
	return strings.Join(words, ", ")
}
