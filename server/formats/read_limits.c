#include "server/formats/read_limits.h"

bool require_column_count(size_t count, const struct read_limits *limits, struct error *error)
{
    return count <= limits->columns ||
           error_set(error, ERROR_TOO_LARGE, "too_many_columns",
                     "the file has more than %zu columns, the limit that --max-columns sets",
                     limits->columns);
}

bool require_inflated_size(size_t size, const struct read_limits *limits, struct error *error)
{
    return size <= limits->inflated_bytes ||
           error_set(error, ERROR_TOO_LARGE, "inflated_too_large",
                     "the file inflates to more than %zu bytes, the limit that "
                     "--max-inflated-bytes sets",
                     limits->inflated_bytes);
}
