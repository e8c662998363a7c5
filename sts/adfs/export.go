// Package adfs turns an export of AD FS into Hansa's settings, and reads the tokens
// that AD FS issued so that they can be compared.
package adfs

import (
	"errors"
	"fmt"

	"hansa/internal/config"
)

// Export is what deploy/adfs/Export-Adfs.ps1 writes. Most fields have the names that
// AD FS's own commands give them.
type Export struct {
	Format                        int
	HostName, Identifier, Domain  string
	SigningThumbprint             string
	AdditionalAuthenticationRules string

	Parties     list[party]
	Clients     list[client]
	Permissions list[struct {
		ClientRoleIdentifier, ServerRoleIdentifier string
		ScopeNames                                 list[string]
	}]
	Providers list[struct{ Name, Identifier, AcceptanceTransformRules string }]
	Stores    list[struct{ Name, StoreClassification string }]
	Policies  list[policy]
}

type list[T any] = config.JSONList[T]

type policy struct {
	Name      string
	IsBuiltIn bool
}

type party struct {
	Name       string
	Enabled    bool
	Identifier list[string]

	MetadataURL       string
	AutoUpdateEnabled bool
	SamlEndpoints     list[struct {
		Protocol, Binding, Location, ResponseLocation string
		Index                                         int
		IsDefault                                     bool
	}]
	WSFedEndpoint           string
	AdditionalWSFedEndpoint list[string]

	RequestSigningCertificate                 list[[]byte]
	EncryptionCertificate                     []byte
	EncryptClaims, EncryptedNameIDRequired    bool
	SignedSamlRequestsRequired                bool
	SamlResponseSignature, SignatureAlgorithm string
	TokenLifetime, NotBeforeSkew              int // minutes

	EnableJWT, AlwaysRequireAuthentication bool
	ClaimsProviderName                     list[string]

	IssuanceTransformRules, IssuanceAuthorizationRules, AdditionalAuthenticationRules string
	DelegationAuthorizationRules, ImpersonationAuthorizationRules                     string
	AccessControlPolicyName                                                           string
	PolicyGroups                                                                      list[group]
}

type group struct{ Name, SID string }

type client struct {
	Name, Identifier      string
	Enabled, Confidential bool
	RedirectURI           list[string]
	LogoutURI             string
	JWTSigningKey         list[[]byte]
}

// Read decodes an export.
func Read(file []byte) (*Export, error) {
	e := new(Export)
	err := config.DecodeJSON(file, e)
	if err == nil && (e.Format != 1 || e.Identifier == "") {
		err = errors.New("it has no Format and Identifier")
	}
	if err != nil {
		return nil, fmt.Errorf("this is not what Export-Adfs.ps1 writes: %w", err)
	}
	return e, nil
}
