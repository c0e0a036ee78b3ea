// Package fetch downloads a CPU's tables from their publisher. It stands apart so that package pmu links no HTTP.
package fetch

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/sideband-perf/sideband/internal/host/eventtable"
)

// Intel is where Intel publishes its tables.
const Intel = "https://raw.githubusercontent.com/intel/perfmon/main"

// Tables downloads the index at base and the CPU's files into a folder, and returns how many files that was.
// It changes nothing in the folder until all have arrived and been checked.
func Tables(ctx context.Context, base, cpuid, folder string) (int, error) {
	index, err := download(ctx, base, eventtable.MapfileName)
	if err != nil {
		return 0, err
	}
	listed, err := eventtable.ParseMapfile(index, cpuid)
	if err != nil {
		return 0, fmt.Errorf("the downloaded %s: %w", eventtable.MapfileName, err)
	}
	if len(listed) == 0 {
		return 0, fmt.Errorf("the publisher has no tables for this CPU (%s)", cpuid)
	}
	texts := make([][]byte, len(listed))
	for i, file := range listed {
		if texts[i], err = download(ctx, base, file.Path); err != nil {
			return 0, err
		}
		if err := eventtable.Check(file.Path, texts[i]); err != nil {
			return 0, fmt.Errorf("a downloaded table is damaged: %w", err)
		}
	}
	for i, file := range listed {
		if err := replace(filepath.Join(folder, file.Path), texts[i]); err != nil {
			return 0, err
		}
	}
	return len(listed), replace(filepath.Join(folder, eventtable.MapfileName), index)
}

func download(ctx context.Context, base, name string) ([]byte, error) {
	address, err := url.JoinPath(base, name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, fmt.Errorf("cannot download the tables: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("cannot download %s: %s", request.URL.Redacted(), response.Status)
	}
	text, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, eventtable.MaxFileSize))
	if err != nil {
		return nil, fmt.Errorf("cannot download %s: %w", request.URL.Redacted(), err)
	}
	return text, nil
}

// replace writes a file so that a reader sees the old one or the new, never a part.
func replace(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	partial := fmt.Sprintf("%s.%d.partial", path, os.Getpid())
	err := os.WriteFile(partial, text, 0o644)
	if err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		return errors.Join(err, os.RemoveAll(partial))
	}
	return nil
}
