package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/shipping"
	"hansa/internal/config"
	"hansa/mapreduce"
	"hansa/placement"
)

// A File is one of a job's files, with the way to it if it is in a store.
type File struct {
	shipping.File
	From   Place  `json:"from,omitzero"`
	Pinner string `json:"pinner,omitempty"` // the site that looks it up
}

// Pinned is the version of a File that all of a job's tasks get.
type Pinned struct {
	Size    int64  `json:"size"`
	Version string `json:"version"`
}

// addFiles treats a file in a store as data that each program may copy into its
// output: the job stays at sites that may hold the file.
func (a *authoriser) addFiles(files []shipping.File, out federation.Grant) error {
	if err := shipping.CheckUploads(files); err != nil {
		return config.Within("files", err)
	}
	for _, f := range files {
		f.Version = ""
		if !f.InStore() {
			a.Files = append(a.Files, File{File: f})
			continue
		}
		g, err := a.config.Permit(a.person, federation.Read, f.URL)
		if err != nil {
			return err
		}
		if g.URL != f.URL {
			return config.Errorf("files", "%s is a folder; pack it into an archive", f.URL)
		}
		if !g.AllowsRaw(out.Site.Holder()) {
			return keptFromOutput(g, out)
		}
		file := File{File: f, From: placeOf(g)}
		if file.Pinner, err = a.agentFor(g); err != nil {
			return err
		}
		file.From.Group = "file " + f.Name
		a.Files = append(a.Files, file)
		a.keepWith(g)
	}
	return nil
}

func (a *authoriser) keepWith(g federation.Grant) {
	barred := func(site string) bool { return !g.AllowsRaw(a.config.Site(site).Holder()) }
	for i := range a.Sites {
		switch site := &a.Sites[i]; {
		case barred(site.Name):
			site.bar(fmt.Sprintf("it may not hold the file %s", g.URL))
		case !a.reaches(site.Name, g.Site.Name):
			site.bar(fmt.Sprintf("it cannot reach the file %s", g.URL))
		}
	}
	for _, source := range a.allSources() {
		// Whoever may hold the raw input may hold what is made of it, as far as the plan knows.
		source.Raw = slices.DeleteFunc(source.Raw, func(site string) bool { return site != source.site() && barred(site) })
		source.Derived = slices.DeleteFunc(source.Derived, barred)
		source.Private = source.Private || !g.AllowsRaw(a.config.Holder())
	}
}

// pin fixes the version of each file in a store. It also proves that the store
// lets the job's owner read the file, which a site's cache does not ask.
func (r *runner) pin(ctx context.Context) error {
	r.files = slices.Clone(r.Files)
	return each(ctx, len(r.files), func(ctx context.Context, i int) error {
		f := &r.files[i]
		if !f.InStore() {
			return nil
		}
		_, result, err := r.do(ctx, Task{Name: fmt.Sprintf("pin-%d", i), Kind: Pin, Site: f.Pinner, Inputs: []Place{f.From}})
		switch p := result.Pinned; {
		case err != nil:
			return err
		case p == nil || p.Version == "":
			return failf("the store gives no version for the file %s", f.URL)
		case p.Size > shipping.MaxUnpacked:
			return failf("the file %s is larger than %d GiB", f.URL, shipping.MaxUnpacked>>30)
		}
		f.Size, f.Version = result.Pinned.Size, result.Pinned.Version
		return nil
	})
}

func (a *attempt) pin(ctx context.Context) error {
	at := a.Inputs[0]
	store, err := a.Store(ctx, at)
	if err != nil {
		return err
	}
	o, err := store.Stat(ctx, at.URL.Key)
	if isAbsent(at.URL, err) {
		return MissingFile.failf("the file %s does not exist, or you may not read it; check its spelling", at)
	}
	a.result.Pinned = &Pinned{Size: o.Size, Version: o.Version}
	return err
}

// prepare has each site that will compute fetch the files and try to start the
// programs, before any data moves.
func (r *runner) prepare(ctx context.Context, plan *placement.Plan, optional bool) error {
	engines := uses(plan)
	private := slices.ContainsFunc(r.Sources, func(s Source) bool { return s.Private }) && slices.ContainsFunc(r.files, File.InStore)
	return each(ctx, len(engines), func(ctx context.Context, i int) (err error) {
		task := Task{Name: fmt.Sprint("prepare-", i), Kind: Prepare, Site: engines[i].site, Programs: r.Spec.Job, Private: private, optional: optional}
		if !engines[i].reduces {
			task.Programs = r.Spec.MapSide()
		}
		if engines[i].cluster {
			err = r.prepareCluster(ctx, task, i)
		} else if r.Spec.External() {
			_, _, err = r.do(ctx, task)
		}
		return err
	})
}

func (a *attempt) prepare(ctx context.Context) error {
	return a.Engine.Check(ctx, mapreduce.Task{ID: a.Job + "-" + a.Name, Job: a.Programs, Dir: a.Dir, Files: a.Shipped, Progress: a.Progress, Log: a.Log})
}

// withFiles calls do with the task's files in the programs' working directory.
func (a *attempt) withFiles(ctx context.Context, do func(context.Context) error) (err error) {
	if a.Dir != "" || !a.Programs.External() || a.Output.Site != "" {
		return do(ctx)
	}
	if a.Dir, err = os.MkdirTemp(a.TempDir, "files"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(a.Dir) }()
	files, from := make([]shipping.File, len(a.Files)), map[string]Place{}
	for i, f := range a.Files {
		files[i], from[f.Name] = f.File, f.From
	}
	var release func()
	a.Shipped, release, err = shipAll(a.Dir, files, func(f shipping.File) (io.Closer, error) {
		return a.Cache.Link(ctx, a.Dir, f, func() (io.ReadCloser, string, error) { return a.fetch(ctx, f, from[f.Name]) })
	})
	if err != nil {
		return err
	}
	defer release()
	return do(ctx)
}

func (a *attempt) fetch(ctx context.Context, f shipping.File, from Place) (io.ReadCloser, string, error) {
	if !f.InStore() {
		return a.Uploaded(ctx, f), "", nil
	}
	body, err := a.open(ctx, from, adapters.Object{Key: from.URL.Key, Size: f.Size, Version: f.Version}, 0)
	if err != nil {
		return nil, "", err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(body, progressWriter(func(int64) { a.Progress(0) })), body}, body.opened.Encoding, nil
}

// shipAll makes dir, has put place each file there, and returns the files' names.
func shipAll(dir string, files []shipping.File, put func(shipping.File) (io.Closer, error)) (names []string, release func(), err error) {
	var holds []io.Closer
	release = func() {
		for _, hold := range holds {
			_ = hold.Close()
		}
	}
	if err := cmp.Or(shipping.Check(files), os.MkdirAll(dir, 0o755)); err != nil {
		return nil, nil, err
	}
	for _, f := range files {
		hold, err := put(f)
		if err != nil {
			release()
			return nil, nil, fmt.Errorf("the file %s: %w", f.Name, err)
		}
		names, holds = append(names, f.Name), append(holds, hold)
	}
	return names, release, nil
}

// isAbsent reports whether Stat found nothing. S3 answers "denied" for a missing
// object unless one may list its folder.
func isAbsent(u adapters.URL, err error) bool {
	return errors.Is(err, adapters.ErrNotFound) || u.Scheme == "s3" && errors.Is(err, adapters.ErrDenied)
}
