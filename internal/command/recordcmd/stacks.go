package recordcmd

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sideband-perf/sideband/internal/capture/recorder"
	"github.com/sideband-perf/sideband/internal/command/cli"
)

// SetCallGraph applies the value of a flag such as --call-graph: fp with an optional depth,
// dwarf or unwind with an optional size of the stack dump, or none.
func SetCallGraph(s *recorder.Sampling, flag, text string) (err error) {
	methods := "Use " + flag + " fp, dwarf or unwind"
	mode, limit, limited := strings.Cut(text, ",")
	switch mode = word(mode); mode {
	case "none", "no":
		return nil
	case recorder.FramePointers:
		depth, err := strconv.ParseUint(word(limit), 10, 16)
		if limited && err != nil {
			return cli.Usagef("%s %s: expected a number of frames after the comma", flag, text)
		}
		s.MaxStack = uint16(depth)
	case recorder.Dumps, recorder.Unwound:
		if !limited {
			break
		}
		if s.DumpSize, err = parseDumpSize(limit); err != nil {
			return cli.Usagef("%s %s: %w", flag, text, err)
		}
	case "lbr":
		return cli.Usagef("call graph mode lbr is a mode of perf record that sideband does not have. %s", methods)
	default:
		return cli.Usagef("unknown call graph mode %q. %s", mode, methods)
	}
	s.CallGraph = true
	s.StackMethod = mode
	return nil
}

// parseDumpSize rounds up to whole words, as perf does.
func parseDumpSize(text string) (uint32, error) {
	size, err := strconv.ParseUint(word(text), 0, 32)
	if err != nil || size == 0 || size > recorder.MaxDumpSize {
		return 0, fmt.Errorf("the size of a stack dump is a number of bytes from 1 to %d", recorder.MaxDumpSize)
	}
	return uint32(size+7) &^ 7, nil
}
