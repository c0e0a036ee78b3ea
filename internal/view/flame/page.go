// Package flame writes a profile as one web page that loads nothing.
package flame

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"iter"
	"strings"

	"github.com/sideband-perf/sideband/internal/analysis/aggregate"
	"github.com/sideband-perf/sideband/internal/analysis/annotate"
)

//go:embed web
var web embed.FS

// Page is all that a page shows.
type Page struct {
	Title   string
	Facts   []string // short phrases about the recording
	Account Account
	Caveat  string // a warning that stands above the graph, if there is one
	Events  []Event
	Wall    bool // the one event has running and waiting time, and the contexts have their states

	Profile  Side
	Timeline *aggregate.Timeline // of Profile; writing the page uses it up
	Baseline *Side               // to compare with; aligned with Profile

	// Code runs on a goroutine of its own, while the stacks are being encoded.
	Code func() iter.Seq[Code]
}

// Event is one that the reader can choose.
type Event struct {
	Name  string `json:"name"`
	Clock bool   `json:"clock"` // its periods are nanoseconds
	Waits bool   `json:"waits"` // they are lengths of waits, whose number means little
	// Weight says what the periods are if they are neither times nor events: bytes, or a field's name.
	Weight string `json:"weight"`
}

// Side is a profile whose contexts have their commands and threads.
type Side struct {
	*aggregate.Profile
	Name   string
	Events []int  // what its contexts call each of the page's events; it has cells of no others
	Cut    []bool // by stack, up to the last that lacks callers
}

// Code is the listing of a function of the page's Profile, or why there is none.
type Code struct {
	*annotate.Function
	Listing *annotate.Listing
	Err     error
}

// Write writes the page.
func (p *Page) Write(w io.Writer) error {
	var failure error
	read := func(names ...string) (text string) {
		for _, name := range names {
			content, err := web.ReadFile("web/" + name)
			if err != nil {
				failure = err
			}
			text += string(content)
		}
		return strings.ReplaceAll(text, "\r\n", "\n") // as a browser does before it hashes
	}
	style := read("style.css")
	script := read("dom.js", "labels.js", "paths.js", "profile.js", "sums.js", "compare.js", "tree.js", "address.js",
		"graph.js", "timeline.js", "menus.js", "table.js", "calls.js", "code.js", "header.js", "waits.js", "main.js")
	policy := "default-src 'none'; script-src " + hash(script) + "; style-src " + hash(style) +
		"; img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
	parts := strings.NewReplacer("{{policy}}", policy, "{{style}}", style, "{{script}}", script)
	page := parts.Replace(read("page.html"))
	if failure != nil {
		return failure
	}
	before, after, _ := strings.Cut(page, "{{data}}")
	if _, err := io.WriteString(w, before); err != nil {
		return err
	}
	if err := p.writeData(w); err != nil {
		return err
	}
	_, err := io.WriteString(w, after)
	return err
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
