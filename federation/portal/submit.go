package portal

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"hansa/federation/api"
	"hansa/federation/shipping"
	"hansa/mapreduce"
	"hansa/placement"
)

const (
	// maxUpload bounds a job's form with its files. The command line takes more.
	maxUpload = 64 << 20
	// askAbove is the estimate, in dollars, past which a job with no budget and no preview waits to be let start.
	askAbove = 10
)

// fieldsOf fills in the form for a submission.
func fieldsOf(s api.Submission) url.Values {
	spec := s.Spec
	f := url.Values{
		"inputs": {strings.Join(spec.Inputs, "\n")}, "output": {spec.Output}, "project": {spec.Project}, "site": {spec.Site}, "goal": {string(spec.Goal)},
		"mapper": {spec.Mapper.String()}, "combiner": {spec.Combiner.String()}, "reducer": {spec.Reducer.String()},
	}
	if spec.Reducers != nil {
		f.Set("reducers", fmt.Sprint(*spec.Reducers))
	}
	if spec.Budget > 0 {
		f.Set("budget", strconv.FormatFloat(spec.Budget, 'f', -1, 64))
	}
	return f
}

// apply puts a form into a submission, which keeps the settings that the form lacks.
func apply(f url.Values, s *api.Submission) (err error) {
	spec := &s.Spec
	field := func(name string) string { return strings.TrimSpace(f.Get(name)) }
	spec.Inputs = nil
	for line := range strings.Lines(f.Get("inputs")) {
		if line = strings.TrimSpace(line); line != "" {
			spec.Inputs = append(spec.Inputs, line)
		}
	}
	spec.Output, spec.Project, spec.Site, spec.Goal = field("output"), field("project"), field("site"), placement.Goal(field("goal"))
	// The server's own folder must not show in a message about a relative path.
	for _, u := range append([]string{spec.Output}, spec.Inputs...) {
		if u != "" && !strings.Contains(u, "://") {
			return mistake("%q is not a store's URL, such as s3://logs/2027/.", u)
		}
	}
	for name, program := range map[string]*mapreduce.Program{"mapper": &spec.Mapper, "combiner": &spec.Combiner, "reducer": &spec.Reducer} {
		if field(name) != program.String() { // an argument vector stays one
			*program = mapreduce.ParseProgram(field(name))
		}
	}
	if spec.Reducers, spec.Budget = nil, 0; field("reducers") != "" {
		n, err := strconv.Atoi(field("reducers"))
		if spec.Reducers = &n; err != nil {
			return mistake("The number of reducers should be a whole number.")
		}
	}
	if budget := strings.TrimPrefix(field("budget"), "$"); budget != "" {
		if spec.Budget, err = strconv.ParseFloat(budget, 64); err != nil {
			return mistake("The budget should be an amount of dollars, such as 2.50.")
		}
	}
	return spec.Validate()
}

func (v *visit) earlier(id string) (api.Submission, error) {
	if id == "" {
		return api.Submission{}, nil
	}
	return v.broker.Submission(v.ctx, id)
}

func (v *visit) newJob() error {
	from := v.r.URL.Query().Get("from")
	s, err := v.earlier(from)
	if err != nil {
		return err
	}
	f := fieldsOf(s)
	f.Set("from", from)
	return v.showForm(f, s.Files, nil)
}

func (v *visit) showForm(f url.Values, files []shipping.File, problem error) error {
	var sites, stores []string
	for _, r := range v.me.Rights {
		if slices.Contains(r.Allow, "run") || slices.Contains(r.Allow, "cluster") {
			sites = append(sites, r.Site)
		}
		for _, u := range r.Stores {
			stores = append(stores, u.String())
		}
	}
	distinct := func(all []string) []string { return slices.Compact(slices.Sorted(slices.Values(all))) }
	return v.showWith(page{Template: "new", Section: "jobs", Title: "New job", Data: data{
		"Form": f, "Files": files, "Key": rand.Text(), "Projects": v.projects("submitter", "admin"), "Sites": distinct(sites), "Stores": distinct(stores),
	}}, problem)
}

func (v *visit) submit() error {
	_ = http.NewResponseController(v.w).SetReadDeadline(time.Now().Add(10 * time.Minute)) // not every writer has one
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxUpload)
	dir, err := os.MkdirTemp("", "hansa-portal-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	f, sent, err := receive(v.r, dir)
	if err != nil {
		return v.showForm(f, nil, err)
	}
	s, err := v.earlier(f.Get("from"))
	if err != nil {
		return err
	}
	kept := slices.Clone(s.Files)
	s.PlanOnly, err = f.Get("action") != "run", apply(f, &s)
	if s.Spec.AskAbove = 0; s.Spec.Budget == 0 && !s.PlanOnly {
		s.Spec.AskAbove = askAbove
	}
	for i := 0; i < len(sent) && err == nil; i++ {
		s.Files = append(slices.DeleteFunc(s.Files, func(old shipping.File) bool { return old.Name == sent[i].Name }), sent[i])
		err = v.broker.Upload(v.ctx, sent[i], func(int64) {})
	}
	if err == nil {
		err = v.start(f.Get("key"), s)
	}
	if err == nil {
		return nil
	}
	if len(sent) > 0 {
		f.Set("lost", "files") // a browser cannot be told to choose them again
	}
	return v.showForm(f, kept, err)
}

// receive reads a job's form, and leaves its files in dir.
func receive(r *http.Request, dir string) (f url.Values, sent []shipping.File, err error) {
	f = url.Values{}
	parts, err := r.MultipartReader()
	for n := 0; err == nil && n <= shipping.MaxFiles; n++ {
		part, next := parts.NextPart()
		if errors.Is(next, io.EOF) {
			return f, sent, nil
		} else if err = next; err != nil {
			break
		}
		if part.FileName() == "" {
			var value []byte
			value, err = io.ReadAll(http.MaxBytesReader(nil, part, maxForm))
			f.Set(part.FormName(), string(value))
			continue
		}
		path := filepath.Join(dir, fmt.Sprint(n))
		var file shipping.File
		if err = save(path, part); err == nil {
			file, err = shipping.Describe(path, false)
		}
		file.Name = part.FileName()
		sent = append(sent, file)
	}
	return f, nil, mistake("The form cannot be read, or has more than %d MiB or %d files. The command line takes larger files.", maxUpload>>20, shipping.MaxFiles)
}

func save(path string, content io.Reader) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// start submits once for a form that is sent twice, and again if it was changed in between.
func (v *visit) start(key string, s api.Submission) error {
	text, err := json.Marshal(s)
	if err != nil {
		return err
	}
	j, err := v.broker.Submit(v.ctx, hash(key+string(text)), s)
	if err != nil {
		return err
	}
	return v.redirect("jobs/" + j.ID)
}

// runPlan runs the job whose plan was previewed.
func (v *visit) runPlan() error {
	s, err := v.broker.Submission(v.ctx, v.r.PathValue("id"))
	if err == nil {
		err = v.form()
	}
	if err != nil {
		return err
	}
	s.PlanOnly = false
	return v.start(v.r.PostForm.Get("key"), s)
}
