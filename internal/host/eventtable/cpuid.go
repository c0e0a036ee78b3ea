package eventtable

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// CPUID names the model of a CPU as perf does: GenuineIntel-6-8F-8, or on Arm the MIDR register in hexadecimal.
// PERF_CPUID overrides it. It returns "" if the machine does not tell.
func CPUID(sysfs fs.FS, cpu int) string {
	if id := strings.TrimSpace(os.Getenv("PERF_CPUID")); id != "" {
		return id
	}
	midr, err := fs.ReadFile(sysfs, fmt.Sprintf("devices/system/cpu/cpu%d/regs/identification/midr_el1", cpu))
	if err == nil {
		return strings.TrimSpace(string(midr))
	}
	info, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return ""
	}
	defer info.Close()
	return x86ID(info)
}

// x86ID reads only the first CPU's part, since the kernel takes time over each.
func x86ID(cpuinfo io.Reader) string {
	fields := map[string]string{}
	for lines := bufio.NewScanner(cpuinfo); lines.Scan() && lines.Text() != ""; {
		key, value, _ := strings.Cut(lines.Text(), ":")
		fields[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	model, err := strconv.Atoi(fields["model"])
	if err != nil {
		return ""
	}
	stepping, _ := strconv.Atoi(fields["stepping"]) // it may be "unknown"
	return fmt.Sprintf("%s-%s-%X-%X", fields["vendor_id"], fields["cpu family"], model, stepping)
}

// IsIntel reports whether a CPU is Intel's.
func IsIntel(cpuid string) bool { return strings.HasPrefix(strings.ToLower(cpuid), "genuineintel-") }

func isMIDR(cpuid string) bool { return strings.HasPrefix(cpuid, "0x") }

// Matches reports whether a table's pattern covers a CPU. On x86 that is a regular expression, which may leave out
// the stepping. On Arm it is a MIDR, which covers its own revision and later ones.
func Matches(pattern, cpuid string) (bool, error) {
	if isMIDR(pattern) || isMIDR(cpuid) {
		const revision = 0x00f0000f
		least, patternErr := strconv.ParseUint(pattern, 0, 64)
		midr, idErr := strconv.ParseUint(cpuid, 0, 64)
		samePart := patternErr == nil && idErr == nil && least&^revision == midr&^revision
		return samePart && midr&revision >= least&revision, nil
	}
	// Most patterns are plain text, and compiling each would take longer than reading the table.
	if !strings.ContainsAny(pattern, `[(|.*+?\`) {
		return strings.HasPrefix(strings.ToLower(cpuid)+"-", strings.ToLower(pattern)+"-"), nil
	}
	return regexp.MatchString("(?i)^(?:"+pattern+")(?:-[[:xdigit:]]+)?$", cpuid)
}

// MapfileName is the name of the index of a folder of tables.
const MapfileName = "mapfile.csv"

// Listed is a file or folder that an index lists.
type Listed struct {
	Path string // below the index's folder
	Unit string // the kind of core that it is for, on a hybrid CPU
}

// ParseMapfile returns what an index lists for one CPU.
func ParseMapfile(text []byte, cpuid string) ([]Listed, error) {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comment = '#'
	reader.FieldsPerRecord = -1
	var listed []Listed
	for {
		row, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return listed, nil
		}
		if err != nil {
			return nil, err
		}
		entry, ok, err := parseMapping(row, cpuid)
		if err != nil {
			line, _ := reader.FieldPos(0)
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		if ok {
			listed = append(listed, entry)
		}
	}
}

func parseMapping(row []string, cpuid string) (entry Listed, ok bool, err error) {
	const pathColumn, kindColumn, roleColumn = 2, 3, 6
	for i := range row {
		row[i] = strings.TrimSpace(row[i])
	}
	if len(row) == 1 && row[0] == "" {
		return entry, false, nil
	}
	if len(row) <= kindColumn {
		return entry, false, errors.New("expected a CPU, a version, a file and its kind, with commas between")
	}
	// Intel's other kinds of file hold no events or metrics.
	switch row[kindColumn] {
	case "core", "hybridcore", "uncore", "uncore experimental", "fp_arith_inst", "metrics":
	default:
		return entry, false, nil
	}
	entry.Path = strings.TrimPrefix(row[pathColumn], "/")
	if !fs.ValidPath(entry.Path) {
		return entry, false, fmt.Errorf("%q is not a path within the folder", row[pathColumn])
	}
	if len(row) > roleColumn && row[roleColumn] != "" {
		entry.Unit = "cpu_" + strings.TrimSuffix(strings.ToLower(row[roleColumn]), "_atom")
	}
	ok, err = Matches(row[0], cpuid)
	return entry, ok, err
}
