package claims

const (
	ws2005  = "http://schemas.xmlsoap.org/ws/2005/05/identity/claims/"
	ws2008  = "http://schemas.microsoft.com/ws/2008/06/identity/claims/"
	request = "http://schemas.microsoft.com/2012/01/requestcontext/claims/"
)

// Claim types that describe a person.
const (
	NameID          = ws2005 + "nameidentifier"
	Name            = ws2005 + "name"
	UPN             = ws2005 + "upn"
	Email           = ws2005 + "emailaddress"
	GivenName       = ws2005 + "givenname"
	Surname         = ws2005 + "surname"
	CommonName      = "http://schemas.xmlsoap.org/claims/CommonName"
	Group           = "http://schemas.xmlsoap.org/claims/Group"
	Role            = ws2008 + "role"
	AccountName     = ws2008 + "windowsaccountname"
	GroupSID        = ws2008 + "groupsid"
	PrimarySID      = ws2008 + "primarysid"
	PrimaryGroupSID = ws2008 + "primarygroupsid"
	DisplayName     = "http://schemas.microsoft.com/identity/claims/displayname"
	// Provider is the name of the provider that signed the person in.
	Provider = "http://schemas.hansa.invalid/claims/provider"
	// Subject is the person's stable id. Like the request's facts, only Hansa sets it.
	Subject = "http://schemas.hansa.invalid/claims/subject"
)

// Claim types that describe a sign-in or a request.
const (
	AuthMethod    = ws2008 + "authenticationmethod"
	AuthInstant   = ws2008 + "authenticationinstant"
	AuthMethods   = "http://schemas.microsoft.com/claims/authnmethodsreferences"
	Inside        = "http://schemas.microsoft.com/ws/2012/01/insidecorporatenetwork"
	ClientIP      = request + "x-ms-client-ip"
	ForwardedIP   = request + "x-ms-forwarded-client-ip"
	Proxy         = request + "x-ms-proxy"
	EndpointPath  = request + "x-ms-endpoint-absolute-path"
	UserAgent     = request + "x-ms-client-user-agent"
	RelyingParty  = request + "relyingpartytrustid"
	KnownDevice   = "http://schemas.hansa.invalid/claims/knowndevice"
	ClientAppID   = "http://schemas.microsoft.com/2014/01/clientcontext/claims/appid"
	ClientAppType = "http://schemas.microsoft.com/2014/01/clientcontext/claims/apptype"
)

const methods = "http://schemas.microsoft.com/ws/2008/06/identity/authenticationmethod/"

// Values of AuthMethod and AuthMethods.
const (
	Password    = methods + "password"
	Windows     = methods + "windows"
	Unspecified = methods + "unspecified" // at another token service, by other means than a password
)

// IsMultiFactor reports whether a party that asks for a kind of sign-in by this name means a second factor.
func IsMultiFactor(name string) bool {
	return name == MultiFactor || name == "https://refeds.org/profile/mfa" || name == "mfa" || name == "ngcmfa"
}

// What authorization and additional-authentication rules issue.
const (
	Permit      = "http://schemas.microsoft.com/authorization/claims/permit"
	Deny        = "http://schemas.microsoft.com/authorization/claims/deny"
	MultiFactor = "http://schemas.microsoft.com/claims/multipleauthn" // a value of AuthMethod and AuthMethods
)

// Properties that steer how a claim is written in SAML.
const (
	properties      = "http://schemas.xmlsoap.org/ws/2005/05/identity/claimproperties/"
	Format          = properties + "format"
	NameQualifier   = properties + "namequalifier"
	SPNameQualifier = properties + "spnamequalifier"
	AttributeFormat = properties + "attributename"
)

// shortNames are the names that AD FS gives claim types in a JWT.
var shortNames = map[string]string{
	NameID: "sub", Name: "unique_name", UPN: "upn", Email: "email", GivenName: "given_name", Surname: "family_name",
	CommonName: "commonname", Group: "group", Role: "role", AccountName: "winaccountname", GroupSID: "groupsid",
	PrimarySID: "primarysid", AuthMethod: "authmethod", AuthMethods: "amr", Inside: "insidecorpnetwork",
	ws2005 + "privatepersonalidentifier": "ppid",
}

// ShortName returns a claim type's name in a JWT.
func ShortName(claimType string) string {
	if short, ok := shortNames[claimType]; ok {
		return short
	}
	return claimType
}

// TypeOf is the reverse of ShortName.
func TypeOf(name string) string {
	for claimType, short := range shortNames {
		if short == name {
			return claimType
		}
	}
	return name
}
