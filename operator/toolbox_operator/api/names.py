"""The names, labels and ports that users and other programs rely on."""

GROUP = "toolbox-operator.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
OPERATOR = "toolbox-operator"
"""The field manager, the Lease, and the `app.kubernetes.io/name` of the operator's pods."""

CREDENTIALS_LABEL = f"{GROUP}/credentials"
OWN_CREDENTIALS = "operator"
"""The label's value on the operator's own Secrets and ConfigMaps, so that one watch covers them too."""
TOOLBOX_LABEL = f"{GROUP}/toolbox"
DEFAULT_LABEL = f"{GROUP}/default"
NAME_LABEL = "app.kubernetes.io/name"
MANAGED_BY_LABEL = "app.kubernetes.io/managed-by"
OWN_LABELS = {CREDENTIALS_LABEL: OWN_CREDENTIALS, MANAGED_BY_LABEL: OPERATOR}

LAST_APPLIED_ANNOTATION = "kubectl.kubernetes.io/last-applied-configuration"
NUDGE_ANNOTATION = f"{GROUP}/nudge"
TEMPLATE_ANNOTATION = f"{GROUP}/template"
ROTATE_ANNOTATION = f"{GROUP}/rotate"
DATABASES_ANNOTATION = f"{GROUP}/databases"
SCHEMAS_ANNOTATION = f"{GROUP}/schemas"
EXCLUDE_ANNOTATION = f"{GROUP}/exclude"
WRITABLE_ANNOTATION = f"{GROUP}/writable"
ROW_SECURITY_ANNOTATION = f"{GROUP}/row-security"
NAMESPACES_ANNOTATION = f"{GROUP}/namespaces"
HOSTS_ANNOTATION = f"{GROUP}/hosts"
PASSWORD_FORMAT_ANNOTATION = f"{GROUP}/password-format"
ADMIN_SECRET_ANNOTATION = f"{GROUP}/admin-secret"

LOGIN_SECRET_PREFIX = "toolbox-login."
"""No Toolbox name holds a dot, so these cannot collide with a Toolbox's Secret."""

MCP_PORT = 5000
ADMIN_PORT = 9090


def child_name(toolbox: str) -> str:
    return f"toolbox-{toolbox}"
