package tracefs

import (
	"fmt"
	"io/fs"
	"maps"
	"strings"

	"github.com/sideband-perf/sideband/internal/sorting"
)

const (
	placeholderPage = "\tfield: u64 timestamp;\toffset:0;\tsize:8;\tsigned:0;\n" +
		"\tfield: local_t commit;\toffset:8;\tsize:8;\tsigned:1;\n" +
		"\tfield: int overwrite;\toffset:8;\tsize:1;\tsigned:1;\n" +
		"\tfield: char data;\toffset:16;\tsize:4080;\tsigned:1;\n"
	placeholderFormat = "name: %s\nID: %d\nformat:\n" +
		"\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n" +
		"\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;\n" +
		"\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;\n" +
		"\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;\n\n\n" +
		"print fmt: \"(fields unknown)\"\n"
)

// Placeholders returns tracing data for tracepoints whose formats are lost. Each is
// named unknown:id_N, and has only the fields that all tracepoints begin with.
func Placeholders(ids []uint64) ([]byte, error) {
	files := texts{"events/header_page": placeholderPage, "events/header_event": ""}
	points := map[Tracepoint]bool{}
	for _, id := range ids {
		point := Tracepoint{"unknown", fmt.Sprint("id_", id)}
		points[point] = true
		files["events/unknown/"+point.Name+"/format"] = fmt.Sprintf(placeholderFormat, point.Name, id)
	}
	byName := func(a, b Tracepoint) int { return strings.Compare(a.Name, b.Name) }
	return pack(files, sorting.Collect(maps.Keys(points), byName))
}

// texts is a file system that only [fs.ReadFile] can read.
type texts map[string]string

func (texts) Open(string) (fs.File, error) { return nil, fs.ErrNotExist }

func (t texts) ReadFile(name string) ([]byte, error) {
	text, ok := t[name]
	if !ok {
		return nil, fs.ErrNotExist
	}
	return []byte(text), nil
}
