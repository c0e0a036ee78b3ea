package trace

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sideband-perf/sideband/internal/replay/session"
	"github.com/sideband-perf/sideband/internal/replay/syscalls"
	"github.com/sideband-perf/sideband/internal/test/synthetic"
	"github.com/sideband-perf/sideband/internal/view/calls"
	"github.com/sideband-perf/sideband/record"
)

// The numbers of amd64.
const read, openat, execve = 0, 257, 59

func newRecording(t testing.TB) *synthetic.Recording {
	event := synthetic.Clock(record.SampleRaw)
	event.Name = syscalls.EventName
	return synthetic.New(t, event).Add(synthetic.Comm(7, 1, "a\tb"))
}

func rawCall(time uint64, data []byte) *record.Sample {
	s := synthetic.Sample(7, time, 1)
	s.Raw = data
	return s
}

func call(time uint64, h syscalls.Header, copies ...syscalls.Copy) *record.Sample {
	var data []byte
	for _, c := range copies {
		data = syscalls.AppendCopy(data, c)
	}
	return rawCall(time, h.Append(nil, data))
}

// lines returns what is printed, with single spaces.
func lines(t *testing.T, r *synthetic.Recording, format calls.Format) (lines []string, err error) {
	options := Options{Format: format, Lines: true}
	s := session.New(r, options.Prepare(session.Options{}))
	defer s.Close()
	table, err := syscalls.NewTable("amd64")
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = New(&out, s, table, options).Run()
	for line := range strings.Lines(out.String()) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return lines, err
}

func story(t testing.TB) *synthetic.Recording {
	text := func(arg int, quality syscalls.Quality, text string) syscalls.Copy {
		return syscalls.Copy{Arg: arg, Quality: quality, Data: []byte(text)}
	}
	return newRecording(t).Add(
		call(2e6, syscalls.Header{State: syscalls.Continued, Number: read, Result: -512}),
		call(4e6, syscalls.Header{Number: openat, Duration: 1500e3, Result: 3, Args: [6]uint64{5, 1}},
			text(1, syscalls.Whole, "/\x1b]0;\u202e\"")),
		call(5e6, syscalls.Header{Number: read, Duration: 3e6, Args: [6]uint64{4}}),
		call(6e6, syscalls.Header{State: syscalls.Unfinished, Number: read, Args: [6]uint64{3}}),
		&record.Lost{Stamp: record.Stamp{Time: 7e6}, Count: 52},
		call(8e6, syscalls.Header{Number: read, Losses: 52, Args: [6]uint64{3}}),
		call(9e6, syscalls.Header{Number: execve, Losses: 52, Args: [6]uint64{1, 2}},
			text(1, syscalls.Cut, "long"), text(1, syscalls.Unreadable, "")),
		call(10e6, syscalls.Header{Number: 4, Compat: true, Losses: 52}),
	)
}

func TestText(t *testing.T) {
	got, err := lines(t, story(t), new(calls.Text))
	want := []string{
		`? ( ): a\tb/7 ... [continued]: read()) = -1 ERESTARTSYS (Interrupted by a signal, and may be restarted)`,
		`0.000 ( 1.500 ms): a\tb/7 openat(dfd: 5, filename: "/\x1b]0;\u202e\"", flags: RDONLY) = 3`,
		`-0.500 ( 3.000 ms): a\tb/7 read(fd: 4) = 0`,
		`3.500 ( ): a\tb/7 read(fd: 3</\x1b]0;\u202e">) = ?`,
		`LOST 52 calls!`,
		`5.500 ( 0.000 ms): a\tb/7 read(fd: 3) = 0`,
		`6.500 ( 0.000 ms): a\tb/7 execve(filename: <unreadable>, argv: ["long"..., <unreadable>, ...]) = 0`,
		`7.500 ( 0.000 ms): a\tb/7 syscall32_4() = 0`,
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestJSONSaysWhatIsUnknown(t *testing.T) {
	got, err := lines(t, story(t), calls.JSON{})
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range map[int]string{
		0: `"time_ns":null,"duration_ns":null,"result":-512,"error":"ERESTARTSYS","args":null}`,
		3: `"duration_ns":null,"result":null,`,
		4: `{"type":"lost","calls":52}`,
		6: `"args":{"filename":null,"argv":["long",null],"envp":"0x0"},"files":{},"cut":true}`,
	} {
		if !strings.Contains(got[i], want) {
			t.Errorf("%s lacks %s", got[i], want)
		}
	}
}

func FuzzSample(f *testing.F) {
	for number := range int32(60) {
		f.Add(call(0, syscalls.Header{Number: number, Result: 1, Args: [6]uint64{1, 1, 1, 1, 1, 1}},
			syscalls.Copy{Arg: int(number % 5), Data: []byte("\x01\x00\x1b")}).Raw)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data)%8 != 4 || len(data) > 1<<15 {
			return
		}
		r := newRecording(t).Add(rawCall(5, data), rawCall(6, data))
		objects, _ := lines(t, r, calls.JSON{})
		text, _ := lines(t, r, new(calls.Text))
		for i, object := range objects {
			if !json.Valid([]byte(object)) || len(text) != len(objects) || strings.ContainsRune(text[i], '\x1b') {
				t.Error(object, text)
			}
		}
	})
}
