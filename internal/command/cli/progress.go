package cli

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sideband-perf/sideband/internal/text/safe"
)

const clearLine = "\r\x1b[K"

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Progress shows how far long work has come, if standard error is a terminal.
type Progress struct {
	stop, over chan struct{}
}

// ShowProgress begins to show progress. Another goroutine calls bytes, whose total
// is 0 if it is unknown. Work that ends within a moment shows nothing.
func ShowProgress(cmd *cobra.Command, label string, bytes func() (done, total int64)) *Progress {
	p := new(Progress)
	if w := cmd.ErrOrStderr(); isTerminal(w) {
		p.stop, p.over = make(chan struct{}), make(chan struct{})
		go p.show(w, safe.Text(label), bytes)
	}
	return p
}

// Stop erases the progress line. Call it once.
func (p *Progress) Stop() {
	if p.stop != nil {
		close(p.stop)
		<-p.over
	}
}

func (p *Progress) show(w io.Writer, label string, bytes func() (done, total int64)) {
	defer close(p.over)
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	erase := ""
	for {
		select {
		case <-p.stop:
			_, _ = io.WriteString(w, erase)
			return
		case <-tick.C:
		}
		done, total := bytes()
		amount := fmt.Sprintf("%d MB", done>>20)
		if total > 0 {
			amount = fmt.Sprintf("%d%%", min(100, 100*done/total))
		}
		_, _ = fmt.Fprintf(w, "%s%s: %s", clearLine, label, amount)
		erase = clearLine
	}
}
