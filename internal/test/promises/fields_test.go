//go:build releases

package promises

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/sideband-perf/sideband/internal/test/testenv"
)

// Each of these follows "stat -j" and "stat -x,". PROGRAM and CGROUP stand for ones that the test makes.
var statOptions = []string{
	"-e task-clock true",
	"-e page-faults -r 2 true",
	"-e page-faults -I 10 --summary sleep 0.1",
	"-e cpu-clock -a -A true",
	"-e cpu-clock -a --per-core true",
	"-e cpu-clock -a --per-die true",
	"-e cpu-clock -a --per-socket true",
	"-e cpu-clock -a --per-node true",
	"-e page-faults --per-thread -p PROCESS true",
	"-e page-faults -a -G CGROUP true",
	"-e cpu-clock -b PROGRAM true",
	"-e syscalls:sys_enter_exit_group true",
	"-e uprobe:HOLDER:main.main true",
	"-e r0fffffff,duration_time true",
}

const allSideRecords = " --show-task-events --show-mmap-events --show-switch-events --show-lost-events" +
	" --show-bpf-events --show-cgroup-events --show-namespace-events --show-round-events --show-text-poke-events"

var jsonCommands = []string{
	"list --json",
	"doctor --json",
	"bpf list --json",
	"bpf top --json --count 1 --interval 10ms",
	"report --loss --json -i real.data",
	"report --loss --json -i made.data",
	"script --json -i real.data -F +srcline,+misc,+tod --inline" + allSideRecords,
	"script --json -i made.data" + allSideRecords +
		" -F +addr,+phys_addr,+data_src,+weight,+ins_lat,+data_page_size,+code_page_size,+iregs,+uregs,+brstacksym",
	"script --json -i made.data -F bpf-output",
	"convert --to firefox -i real.data",
}

var csvCommands = []string{
	"report -t , -g none -n --show-total-period -s comm,pid,tid,cpu,dso,sym,srcline,srcfile -i real.data",
	"diff -t , -p real.data real.data",
}

func checkFields(t *testing.T, old, current version) {
	testenv.Mounts(t)
	dir := t.TempDir()
	holder, program := holdBPFProgram(t)
	names := strings.NewReplacer(
		"PROGRAM", program,
		"PROCESS", fmt.Sprint(holder.Process.Pid),
		"HOLDER", holder.Path,
		"CGROUP", testenv.NewCgroup(t).Name,
	)
	old.run(t, dir, "record -o real.data -g -k mono --sample-cpu --switch-events -c 100000"+
		" -e cpu-clock,sched:sched_process_exec/period=1/ "+workload(t))
	writeRareRecords(t, dir+"/made.data")

	// Subtests would leave the mount namespace, so the command is part of each name.
	fields := func(v version) surface {
		found := surface{}
		for _, line := range jsonCommands {
			addJSON(t, found, line, v.run(t, dir, line).Stdout)
		}
		for _, line := range csvCommands {
			addTable(t, found, line, v.run(t, dir, line).Stdout)
		}
		for _, options := range statOptions {
			addJSON(t, found, "stat -j "+options, v.run(t, dir, "stat -j "+names.Replace(options)).Stderr)
			addCounts(t, found, "stat -x, "+options, v.run(t, dir, "stat -x, "+names.Replace(options)).Stderr)
		}
		return found
	}
	wantKept(t, fields(old), fields(current))
}

// holdBPFProgram starts a process that keeps a program loaded until the test ends, and returns it and the program's id.
func holdBPFProgram(t *testing.T) (*exec.Cmd, string) {
	holder := exec.Command(testenv.Program(t, "internal/test/prog/bpfrun"))
	input, err := holder.StdinPipe()
	check(t, err)
	output, err := holder.StdoutPipe()
	check(t, err)
	check(t, holder.Start())
	t.Cleanup(func() {
		check(t, input.Close())
		check(t, holder.Wait())
	})
	id, err := bufio.NewReader(output).ReadString('\n')
	check(t, err)
	return holder, strings.TrimSpace(id)
}

var comment = regexp.MustCompile(`(?m)^(#.*)?\n`)

// addJSON adds the path and type of each field in a series of values.
func addJSON(t *testing.T, found surface, command, text string) {
	t.Helper()
	decoder := json.NewDecoder(strings.NewReader(comment.ReplaceAllString(text, "")))
	for values := 0; ; values++ {
		var value any
		err := decoder.Decode(&value)
		if err == io.EOF && values > 0 {
			return
		}
		if err != nil {
			t.Fatalf("%s: %v in:\n%s", command, err, text)
		}
		path := command + ": "
		// Script's objects have the fields of their type.
		if object, ok := value.(map[string]any); ok && object["type"] != nil {
			path += fmt.Sprint(object["type"])
		}
		addValue(found, path, value)
	}
}

func addValue(found surface, path string, value any) {
	switch value := value.(type) {
	case nil:
		found.add(path, anyForm)
	case map[string]any:
		found.add(path, "object")
		for key, member := range value {
			addValue(found, path+"."+key, member)
		}
	case []any:
		found.add(path, "array")
		for _, item := range value {
			addValue(found, path+"[]", item)
		}
	default:
		found.add(path, fmt.Sprintf("%T", value))
	}
}

// addTable adds the headings of a table, by position.
func addTable(t *testing.T, found surface, command, text string) {
	t.Helper()
	headings := regexp.MustCompile(`(?m)^# *(Children|Baseline).*`).FindString(text)
	if headings == "" {
		t.Fatalf("%s: no headings in:\n%s", command, text)
	}
	for i, heading := range strings.Split(headings, ",") {
		found.add(fmt.Sprintf("%s: column %d", command, i+1), strings.Trim(heading, "# "))
	}
}

var digits = regexp.MustCompile(`\d+`)

// addCounts adds the fields of stat's first and last rows, by position. They have no headings, so each is known by
// its text, with N for each run of digits.
func addCounts(t *testing.T, found surface, command, text string) {
	t.Helper()
	rows := strings.Split(strings.TrimSpace(comment.ReplaceAllString(text, "")), "\n")
	if !strings.Contains(rows[0], ",") {
		t.Fatalf("%s: no rows in:\n%s", command, text)
	}
	for which, row := range map[string]string{"first": rows[0], "last": rows[len(rows)-1]} {
		for i, field := range strings.Split(row, ",") {
			form := digits.ReplaceAllString(strings.TrimSpace(field), "N")
			if form == "<not counted>" {
				form = anyForm
			}
			found.add(fmt.Sprintf("%s: field %d of the %s row", command, i+1, which), form)
		}
	}
}
