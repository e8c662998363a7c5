package job

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"hansa/adapters"
	"hansa/federation"
	"hansa/federation/shipping"
	"hansa/internal/config"
	"hansa/mapreduce"
	"hansa/mapreduce/clusters"
	"hansa/placement"
)

// MaxInputs is how many inputs one job may name.
const MaxInputs = 10_000

// A Spec is a job as a person writes it.
type Spec struct {
	Inputs        config.List `json:"inputs" yaml:"inputs"`
	Output        string      `json:"output" yaml:"output"`
	mapreduce.Job `yaml:",inline"`
	Goal          placement.Goal  `json:"goal,omitempty" yaml:"goal"`
	Deadline      config.Duration `json:"deadline,omitempty" yaml:"deadline"`
	Budget        float64         `json:"budget,omitempty" yaml:"budget"`
	// AskAbove pauses the job before it starts if its estimate is more.
	AskAbove float64 `json:"ask_above,omitempty" yaml:"-"`
	// Replicas names, for an input, other places that hold the same objects.
	Replicas map[string]config.List `json:"replicas,omitempty" yaml:"replicas"`
	Site     string                 `json:"site,omitempty" yaml:"site"`
	Engine   string                 `json:"engine,omitempty" yaml:"engine"`
	Project  string                 `json:"project,omitempty" yaml:"project"`
	Mirror   *Mirroring             `json:"mirror,omitempty" yaml:"-"`
}

// Validate reports the first mistake, as a *config.Error.
func (s *Spec) Validate() error {
	_, _, err := s.parse()
	return err
}

func (s *Spec) parse() (inputs []adapters.URL, output adapters.URL, err error) {
	switch {
	case s.Mirror != nil:
		return s.parseMirroring()
	case len(s.Inputs) == 0:
		err = config.Errorf("inputs", "none is given; name at least one file, folder or prefix")
	case len(s.Inputs) > MaxInputs:
		err = config.Errorf("inputs", "there are more than %d; name their folders instead", MaxInputs)
	case s.Output == "":
		err = config.Errorf("output", "none is given; name a folder or prefix that does not exist yet")
	case s.IsZero():
		err = config.Errorf("mapper", "none is given; name a command or a built-in operator, such as builtin:identity")
	case s.Goal != "" && s.Goal != placement.Cost && s.Goal != placement.Time:
		err = config.Errorf("goal", "should be cost or time")
	case s.Engine != "" && s.Engine != placement.Embedded && !slices.Contains(clusters.Types, s.Engine):
		err = config.Errorf("engine", "should be one of %s, %s", placement.Embedded, strings.Join(clusters.Types, ", "))
	default:
		err = cmp.Or(federation.CheckAmount("budget", s.Budget), federation.CheckAmount("ask_above", s.AskAbove), s.checkReplicas())
	}
	if err != nil {
		return nil, output, err
	}
	if err := s.Job.Validate(); err != nil {
		return nil, output, &config.Error{Err: err}
	}
	for i, input := range s.Inputs {
		u, err := adapters.ParseURL(input)
		if err != nil {
			return nil, output, config.Within(fmt.Sprintf("inputs[%d]", i), err)
		}
		inputs = append(inputs, u)
	}
	output, err = adapters.ParseURL(s.Output)
	return inputs, output.Folder(), config.Within("output", err)
}

// Digest identifies what a job computes: its commands, settings and files. A
// store that lets only derived data leave lists the digests that it trusts.
func Digest(programs mapreduce.Job, files []shipping.File) string {
	programs = programs.WithOneReducer() // how the output is cut up says nothing of what is in it
	files = slices.SortedFunc(slices.Values(files), func(a, b shipping.File) int { return cmp.Compare(a.Name, b.Name) })
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode([]any{programs, files}) // these types always encode
	return fmt.Sprintf("sha256:%x", hash.Sum(nil))
}
