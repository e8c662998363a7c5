package placement

// A Mode is the form in which an input travels.
type Mode string

// The modes.
const (
	Raw        Mode = "raw"        // as stored, and mapped at the reduce site
	Compressed Mode = "compressed" // compressed first, and mapped at the reduce site
	Partial    Mode = "partial"    // mapped and combined where it lies
)

// A Plan says where a job is reduced and how its data gets there.
type Plan struct {
	Site    string  `json:"site"`
	Engine  string  `json:"engine"` // reduces, and maps all that is not Partial
	CostUSD float64 `json:"cost_usd"`

	// NaiveCostUSD is the cost of sending everything raw to NaiveSite, by the
	// cheapest routes and whatever residency says. NaiveSite holds the most
	// data among the sites that can compute and have the routes.
	NaiveCostUSD float64 `json:"naive_cost_usd"`
	NaiveSite    string  `json:"naive_site"`
	// CompressedCostUSD is the same, with each input compressed if its site can do that.
	CompressedCostUSD float64 `json:"compressed_cost_usd"`

	Seconds float64 `json:"seconds"`  // with links and sites shared among the inputs
	GBMoved float64 `json:"gb_moved"` // over every link crossed, the output included
	Costs   Costs   `json:"costs"`

	Shares      []Share     `json:"shares"` // of the sites that do or charge anything
	Moves       []Move      `json:"moves"`  // one for each of Job.Inputs, in order
	OutputRoute []string    `json:"output_route"`
	Candidates  []Candidate `json:"candidates"` // one for each of Job.Sites and each cluster, in order

	// Proven is false if the search was cut short, so a better plan may exist.
	Proven bool `json:"proven"`
}

// Costs divides a cost by kind. Compression counts as Compute.
type Costs struct {
	Transfer float64 `json:"transfer"`
	Compute  float64 `json:"compute"`
	Start    float64 `json:"start"`
	Requests float64 `json:"requests"` // and retrieval from cold storage
}

// Total adds up the kinds.
func (c Costs) Total() float64 { return c.Transfer + c.Compute + c.Start + c.Requests }

// A Share is one site's part in a plan. A transfer is charged by the site that sends.
type Share struct {
	Site       string  `json:"site"`
	GBComputed float64 `json:"gb_computed"` // mapped or reduced
	CostUSD    float64 `json:"cost_usd"`
}

// A Move brings one input to the reduce site.
type Move struct {
	Input  string `json:"input"`
	Mode   Mode   `json:"mode"`
	Engine string `json:"engine,omitempty"` // maps a Partial input
	// Route runs from a replica to the reduce site, through one relay at most.
	// An input that is used where it lies is Raw, with a route of one site.
	Route   []string `json:"route"`
	GB      float64  `json:"gb"`       // what leaves the replica's site
	CostUSD float64  `json:"cost_usd"` // its reading, transfer, compression and map
}

// A Candidate is the best plan that reduces on one engine. One that only room, the
// deadline or the budget excludes keeps the figures of its nearest plan.
type Candidate struct {
	Site     string  `json:"site"`
	Engine   string  `json:"engine"`
	CostUSD  float64 `json:"cost_usd"`
	Costs    Costs   `json:"costs"`
	Seconds  float64 `json:"seconds"`
	GBMoved  float64 `json:"gb_moved"`
	Excluded string  `json:"excluded,omitempty"`
}

// The values of Infeasible.Constraint.
const (
	Compute   = "compute"
	Residency = "residency"
	Route     = "route"
	Capacity  = "capacity"
	Budget    = "budget"
	Deadline  = "deadline"
)

// Infeasible is the error for a valid job that no plan satisfies.
type Infeasible struct {
	Constraint string `json:"constraint"`
	Message    string `json:"message"`
	// Nearest is the deadline or budget that would do, or the GB of room that are lacking.
	Nearest    float64     `json:"nearest,omitempty"`
	Candidates []Candidate `json:"candidates"`
}

func (e *Infeasible) Error() string { return e.Message }
