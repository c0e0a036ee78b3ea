// Package cachecmd is the commands that work on perf's cache of binaries: buildid-cache and archive.
package cachecmd

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sideband-perf/sideband/internal/capture/inject"
	"github.com/sideband-perf/sideband/internal/command/cli"
	"github.com/sideband-perf/sideband/internal/command/input"
	"github.com/sideband-perf/sideband/internal/host/perfconfig"
	"github.com/sideband-perf/sideband/internal/symbol/buildcache"
	"github.com/sideband-perf/sideband/internal/symbol/elffile"
	"github.com/sideband-perf/sideband/internal/symbol/object"
	"github.com/sideband-perf/sideband/internal/text/safe"
)

// cacheOf returns the cache that --buildid-dir or the user's configuration names.
func cacheOf(cmd *cobra.Command) buildcache.Cache {
	configured, _ := perfconfig.Load().Lookup("buildid.dir")
	return buildcache.Cache(cmp.Or(cli.BuildIDDir(cmd), configured.Value, elffile.DefaultCache("")))
}

// Survey reads a recording to find its binaries. The caller closes the result.
func Survey(cmd *cobra.Command, in input.Flags, objects object.Options) (*inject.Survey, error) {
	r, err := in.Open(cmd)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	objects.Cache, objects.Trusting = string(cacheOf(cmd)), in.Force
	objects.Warn = func(text string) { cli.Noticef(cmd, "%s", text) }
	progress := cli.ShowProgress(cmd, "Reading", r.Progress)
	survey, err := inject.Read(r, objects)
	progress.Stop()
	input.Warn(cmd, r)
	return survey, err
}

// Fill copies the binaries of a recording into the cache: those with samples, or all that were mapped.
func Fill(cmd *cobra.Command, recording string, all bool) error {
	survey, err := Survey(cmd, input.Flags{Path: recording, Force: true}, object.Options{})
	if err != nil {
		return err
	}
	defer survey.Close()
	for _, e := range survey.Binaries(all) {
		if err := cacheOf(cmd).Add(e, false); err != nil {
			return err
		}
	}
	return nil
}

type options struct {
	add, remove, purge, update []string
	purgeAll, list             bool
	missing                    input.Flags
	verbose                    int

	cmd   *cobra.Command
	cache buildcache.Cache
}

// New returns the command buildid-cache.
func New() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "buildid-cache [flags]",
		Short: "Keep binaries by build id, for recordings that outlive them",
		Long: `Buildid-cache keeps copies of binaries in perf's cache, where reports find them after a
rebuild. The cache is ~/.debug, or the folder of sideband --buildid-dir DIR COMMAND.`,
		Example: `  sideband buildid-cache -a ./app
  sideband buildid-cache -l
  sideband --buildid-dir ./cache buildid-cache -M perf.data`,
		Args: cli.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	f := cmd.Flags()
	f.StringSliceVarP(&o.add, "add", "a", nil, "copy these `files` into the cache")
	f.StringSliceVarP(&o.update, "update", "u", nil, "copy these `files` again")
	f.StringSliceVarP(&o.remove, "remove", "r", nil, "remove the present builds of these `files`")
	f.StringSliceVarP(&o.purge, "purge", "p", nil, "remove all builds of these `files`")
	f.BoolVarP(&o.purgeAll, "purge-all", "P", false, "remove every file")
	f.BoolVarP(&o.list, "list", "l", false, "list the cached files")
	f.StringVarP(&o.missing.Path, "missing", "M", "", "list the files of this `recording` that are not cached")
	f.BoolVarP(&o.missing.Force, "force", "f", false, "read a recording that belongs to another user")
	f.CountVarP(&o.verbose, "verbose", "v", "say what is added and removed")
	return cmd
}

func (o *options) run(cmd *cobra.Command) error {
	o.cmd, o.cache = cmd, cacheOf(cmd)
	changes := len(o.add)+len(o.remove)+len(o.purge)+len(o.update) > 0 || o.purgeAll
	switch {
	case o.list && (changes || o.missing.Path != ""):
		return cli.Usagef("-l cannot be combined with other actions")
	case o.list:
		entries, err := o.cache.List()
		return errors.Join(err, o.print(entries))
	case !changes && o.missing.Path == "":
		return cli.Usagef("say what to do, such as -a FILE or -l")
	}
	err := errors.Join(
		each("add", o.add, func(path string) error { return o.addFile(path, false) }),
		each("remove", o.remove, o.removeFile),
		each("purge", o.purge, o.purgeFile),
		each("update", o.update, func(path string) error { return o.addFile(path, true) }),
	)
	if o.purgeAll {
		_, purgeErr := o.removeWhere(func(buildcache.Entry) bool { return true })
		err = errors.Join(err, purgeErr)
	}
	if o.missing.Path != "" {
		err = errors.Join(err, o.printMissing())
	}
	return err
}

// each goes on after a file has failed. It gives do the path without links, as the cache has it.
func each(verb string, paths []string, do func(string) error) (errs error) {
	for _, given := range paths {
		path, _ := filepath.Abs(strings.TrimSpace(given))
		if resolved, err := filepath.EvalSymlinks(path); err == nil {
			path = resolved
		}
		if err := do(path); err != nil {
			errs = errors.Join(errs, fmt.Errorf("cannot %s %s: %w", verb, given, err))
		}
	}
	return errs
}

func (o *options) addFile(path string, replace bool) error {
	id, err := object.BuildID(path)
	if err != nil {
		return err
	}
	store := object.NewStore(object.Options{Cache: string(o.cache)})
	defer store.Close()
	e := buildcache.Entry{ID: string(id), Path: path}
	if e.Files, err = store.CacheFiles(object.Key{Path: path, BuildID: e.ID}); err != nil {
		return err
	}
	if err := o.cache.Add(e, replace); err != nil {
		return err
	}
	o.say("Adding", e)
	return nil
}

var errNotCached = errors.New("it is not in the cache")

func (o *options) removeFile(path string) error {
	id, err := object.BuildID(path)
	if err != nil {
		return err
	}
	return o.removeSome(func(e buildcache.Entry) bool { return e.ID == string(id) })
}

func (o *options) purgeFile(path string) error {
	return o.removeSome(func(e buildcache.Entry) bool { return e.Path == path })
}

func (o *options) removeSome(wanted func(buildcache.Entry) bool) error {
	removed, err := o.removeWhere(wanted)
	if err == nil && removed == 0 {
		return errNotCached
	}
	return err
}

func (o *options) removeWhere(wanted func(buildcache.Entry) bool) (removed int, err error) {
	entries, err := o.cache.List()
	for _, e := range entries {
		if !wanted(e) {
			continue
		}
		if err := o.cache.Remove(e); err != nil {
			return removed, err
		}
		o.say("Removing", e)
		removed++
	}
	return removed, err
}

func (o *options) say(verb string, e buildcache.Entry) {
	if o.verbose > 0 {
		_, _ = fmt.Fprintf(o.cmd.ErrOrStderr(), "%s %x %s: Ok\n", verb, e.ID, safe.Text(e.Path))
	}
}

func (o *options) printMissing() error {
	survey, err := Survey(o.cmd, o.missing, object.Options{})
	if err != nil {
		return err
	}
	defer survey.Close()
	var missing []buildcache.Entry
	for _, e := range survey.BuildIDs() {
		if _, cached := o.cache.Find(e.ID); !cached {
			missing = append(missing, e)
		}
	}
	return o.print(missing)
}

func (o *options) print(entries []buildcache.Entry) error {
	for _, e := range entries {
		if _, err := fmt.Fprintf(o.cmd.OutOrStdout(), "%x %s\n", e.ID, safe.Text(e.Path)); err != nil {
			return err
		}
	}
	return nil
}
