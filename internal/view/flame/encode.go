package flame

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/sideband-perf/sideband/internal/parallel"
)

// writeData writes the page's data as one JSON object. The large members are written one
// by one, since the encoder would build all of the text in memory first. It escapes every
// <, so no name can end the element.
func (p *Page) writeData(w io.Writer) error {
	var (
		d        *data
		listings []encodedListing
		err      error
	)
	out := bufio.NewWriter(w) // It keeps its first error, for Flush to return.
	parallel.Do(func() { listings = p.encodeListings() }, func() {
		d = p.data(pageLimits)
		err = d.writeMembers(out)
	})
	if err != nil {
		return err
	}
	byFunction := assignListings(listings, d.functions)
	fmt.Fprint(out, `,"code":{`)
	separator := ""
	for _, function := range slices.Sorted(maps.Keys(byFunction)) {
		fmt.Fprintf(out, `%s"%d":`, separator, function)
		_, _ = out.Write(byFunction[function])
		separator = ","
	}
	fmt.Fprintln(out, "}}")
	return out.Flush()
}

// writeMembers leaves the object open.
func (d *data) writeMembers(out *bufio.Writer) error {
	small, err := json.Marshal(d)
	if err != nil {
		return err
	}
	_, _ = out.Write(bytes.TrimSuffix(small, []byte("}")))
	d.Steps.writeMember(out, "steps")
	d.Cells.writeMember(out, "cells")
	d.Hits.writeMember(out, "hits")
	return nil
}

func (v varints) writeMember(out *bufio.Writer, name string) {
	fmt.Fprintf(out, `,%q:"`, name)
	encoder := base64.NewEncoder(base64.StdEncoding, out)
	_, _ = encoder.Write(v)
	_ = encoder.Close()
	fmt.Fprint(out, `"`)
}
