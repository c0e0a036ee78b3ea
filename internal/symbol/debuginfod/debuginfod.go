// Package debuginfod downloads binaries and debug files by build id, with the
// environment variables and the cache of elfutils' client.
package debuginfod

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	defaultStallTime = 90 * time.Second
	defaultMaxSize   = 4 << 30
	missLifetime     = 10 * time.Minute
	progressBytes    = 100 << 10 // a download has stalled if less arrives within stallTime
)

var errNotFound = errors.New("no server has it")

// Client asks the servers of DEBUGINFOD_URLS. It is safe for concurrent use.
type Client struct {
	// Check says why a file does not have a build id.
	Check func(path string, id []byte) error
	// Progress is told of each download as it starts.
	Progress func(string)
	// Create makes the new file that a download is written to. Forget is called once that is renamed or removed.
	Create func(path string, perm os.FileMode) (file *os.File, forget func(), err error)

	cache              string
	stallTime, maxTime time.Duration
	maxSize            int64

	mu      sync.Mutex // one download at a time, so that none is made twice
	servers []string   // those that have not failed
	signed  []string   // those whose files must have their signatures checked, which we cannot do
	warned  bool       // about those
}

// FromEnvironment returns a client, or nil if DEBUGINFOD_URLS names no server.
func FromEnvironment() (*Client, error) {
	c := &Client{Create: create, cache: os.Getenv("DEBUGINFOD_CACHE_PATH")}
	enforcing := false
	for word := range strings.FieldsSeq(os.Getenv("DEBUGINFOD_URLS")) {
		switch policy, isPolicy := strings.CutPrefix(strings.ToLower(word), "ima:"); {
		case isPolicy: // It is about signatures, and holds for the servers that follow.
			enforcing = policy != "ignore" && policy != "permissive"
		case enforcing:
			c.signed = append(c.signed, redacted(word))
		case strings.Contains(word, "://"):
			c.servers = append(c.servers, strings.TrimRight(word, "/"))
		default:
			c.servers = append(c.servers, "http://"+strings.TrimRight(word, "/"))
		}
	}
	if len(c.servers)+len(c.signed) == 0 {
		return nil, nil
	}
	var errs []error
	number := func(name string) int64 {
		text := strings.TrimSpace(os.Getenv(name))
		n, err := strconv.ParseInt(cmp.Or(text, "0"), 10, 64)
		if err != nil {
			errs = append(errs, fmt.Errorf("%s is %q, and takes a whole number", name, text))
		}
		return max(n, 0)
	}
	seconds := func(name string) time.Duration { return time.Duration(min(number(name), 1<<30)) * time.Second }
	c.stallTime = cmp.Or(seconds("DEBUGINFOD_TIMEOUT"), defaultStallTime)
	c.maxTime = seconds("DEBUGINFOD_MAXTIME")
	c.maxSize = cmp.Or(min(number("DEBUGINFOD_MAXSIZE"), 1<<62), defaultMaxSize)
	if c.cache == "" {
		dir, err := os.UserCacheDir()
		c.cache = filepath.Join(dir, "debuginfod_client")
		errs = append(errs, err)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	return c, nil
}

// Download returns the path of an id's "executable" or "debuginfo" in the cache, or ""
// if no server has it. An error may come with a path, when a later server had the file.
func (c *Client) Download(id []byte, kind string) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	path := filepath.Join(c.cache, hex.EncodeToString(id), kind)
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case info.Size() == 0 && time.Since(info.ModTime()) < missLifetime: // an empty file records a miss
		return "", nil
	case c.Check(path, id) == nil:
		return path, nil
	}
	if len(c.servers) == 0 {
		return "", c.warnOfSigned()
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", fmt.Errorf("cannot use debuginfod's cache: %w.\nName another folder in DEBUGINFOD_CACHE_PATH", err)
	}
	var errs []error
	missed := false
	for i, server := range c.servers {
		if server == "" {
			continue
		}
		err := c.fetch(server, id, kind, path)
		if err == nil {
			return path, errors.Join(errs...)
		}
		if errors.Is(err, errNotFound) {
			missed = true
			continue
		}
		if failure, ok := errors.AsType[*url.Error](err); ok {
			c.servers[i] = ""
			err = fmt.Errorf("%w. Not asking it again", failure.Err)
		}
		errs = append(errs, fmt.Errorf("cannot download the %s of build id %x from %s: %w",
			kind, id, redacted(server), err))
	}
	// A recorded miss would keep gdb from asking the servers that we left alone.
	if missed && len(errs) == 0 && len(c.signed) == 0 {
		_ = os.Remove(path)
		_ = os.WriteFile(path, nil, 0o600) // without it, the next run asks again
	}
	return "", errors.Join(append(errs, c.warnOfSigned())...)
}

// warnOfSigned says, once, which servers were not asked.
func (c *Client) warnOfSigned() error {
	if c.warned || len(c.signed) == 0 {
		return nil
	}
	c.warned = true
	return fmt.Errorf("not asking %s: DEBUGINFOD_URLS has ima:enforcing, and sideband cannot check signatures.\n"+
		"Files that gdb or debuginfod-find has put in the cache are used", strings.Join(c.signed, ", "))
}

// clientFor keeps files out of the reach of a server's redirections.
func clientFor(address *url.URL) *http.Client {
	if address.Scheme == "file" {
		return &http.Client{Transport: http.NewFileTransport(http.Dir("/"))}
	}
	return http.DefaultClient
}

func redacted(server string) string {
	if u, err := url.Parse(server); err == nil {
		return u.Redacted()
	}
	return "a server of DEBUGINFOD_URLS"
}

func (c *Client) fetch(server string, id []byte, kind, path string) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	stalled := time.AfterFunc(c.stallTime, func() {
		cancel(fmt.Errorf("it sent under 100 KiB in %v (DEBUGINFOD_TIMEOUT)", c.stallTime))
	})
	defer stalled.Stop()
	if c.maxTime > 0 {
		overdue := time.AfterFunc(c.maxTime, func() {
			cancel(fmt.Errorf("it took over %v (DEBUGINFOD_MAXTIME)", c.maxTime))
		})
		defer overdue.Stop()
	}
	address := fmt.Sprintf("%s/buildid/%x/%s", server, id, kind)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := clientFor(request.URL).Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode == http.StatusNotFound:
		return errNotFound
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("it answered %d", response.StatusCode)
	case response.ContentLength > c.maxSize:
		return c.tooLarge()
	}
	if c.Progress != nil {
		c.Progress(fmt.Sprintf("downloading the %s of build id %x from %s", kind, id, redacted(server)))
	}
	err = c.save(response.Body, id, path, func() { stalled.Reset(c.stallTime) })
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

func (c *Client) tooLarge() error {
	return fmt.Errorf("it is over %d bytes (DEBUGINFOD_MAXSIZE)", c.maxSize)
}

func create(path string, perm os.FileMode) (*os.File, func(), error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm)
	return file, func() {}, err
}

// save gives a file its place in the cache only once it is whole and has the right id.
func (c *Client) save(body io.Reader, id []byte, path string, progress func()) error {
	file, forget, err := c.Create(fmt.Sprintf("%s.%x", path, rand.Uint64()), 0o600)
	if err != nil {
		return err
	}
	defer forget()
	defer os.Remove(file.Name())
	for size := int64(0); err == nil; progress() {
		var n int64
		n, err = io.CopyN(file, body, progressBytes)
		if size += n; size > c.maxSize {
			err = c.tooLarge()
		}
	}
	if errors.Is(err, io.EOF) {
		err = c.Check(file.Name(), id)
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
