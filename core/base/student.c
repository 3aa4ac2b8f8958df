#include "core/base/student.h"

#include <math.h>

/* For whole degrees of freedom the distribution is a finite series in the angle whose tangent is
 * t / sqrt(degrees) (Abramowitz and Stegun, 26.7.3 and 26.7.4). */
static double tails_at_angle(double angle, int64_t degrees)
{
    bool odd = degrees % 2 == 1;
    double cosine = cos(angle), term = odd ? cosine : 1, sum = 0;
    for (int64_t power = odd; power <= degrees - 2; power += 2) {
        sum += term;
        term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
    }
    double inside = odd ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
    return fmax(0, 1 - inside);
}

double student_tails(double t, int64_t degrees)
{
    return tails_at_angle(atan(fabs(t) / sqrt((double)degrees)), degrees);
}

double student_critical(double chance, int64_t degrees)
{
    enum { BISECTIONS = 48 };
    double low = 0, high = M_PI_2;
    for (int i = 0; i < BISECTIONS; i++) {
        double middle = (low + high) / 2;
        if (tails_at_angle(middle, degrees) > chance)
            low = middle;
        else
            high = middle;
    }
    return tan(high) * sqrt((double)degrees);
}
