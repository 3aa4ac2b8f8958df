// The parts of the daemon's replies that the dashboard reads. /openapi.json has them whole.

declare namespace Api {
  type Figure = number | null;
  type Interval = [low: number, high: number] | null;

  interface Problem {
    detail: string;
    errors?: { pointer: string; detail: string }[];
  }

  type Fields = Record<string, Schema>;
  interface Schema {
    type?: string;
    description?: string;
    default?: unknown;
    enum?: string[];
    const?: string;
    items?: Schema;
    properties?: Fields;
    anyOf?: Schema[];
    oneOf?: Schema[];
  }

  interface Resource {
    id: string;
    name: string | null;
    created_at: string;
    warnings: string[];
  }
  interface Work extends Resource {
    state: string;
    error: { code: string; detail: string } | null;
  }

  type Row = Record<string, string | number | null>;
  interface Column {
    name: string;
    type: string;
    missing: number;
    min?: number | string;
    max?: number | string;
    distinct?: number;
    levels?: string[];
  }
  interface Dataset extends Resource {
    rows: number;
    columns: Column[];
  }

  interface Recipe {
    hidden: number[];
    activation: string;
    dropout: number;
    embedding?: number;
    bins?: number;
    log_target?: boolean;
    keeps_last?: boolean;
  }
  interface ModelSettings extends Recipe {
    members?: number;
    recipes?: Recipe[];
  }
  interface RecipeResult {
    weight: number;
    validation_loss: Figure;
    best_epoch: Figure;
  }
  interface Spec {
    dataset: string;
    target: string | string[];
    task: string;
    features?: string | string[];
    ignore?: string | string[];
    row_weights?: string;
    positive_class?: string;
    threshold?: unknown;
    class_weights?: unknown;
    validation:
      | false
      | {
          dataset?: string;
          split?: "random" | "group" | "time";
          column?: string;
          folds?: number;
          fraction?: number;
        };
    model: ModelSettings;
    optimizer: { name: string; learning_rate: number };
    schedule: { name: string };
  }
  interface DryRun {
    training_rows: number;
    validation_rows: number;
    parameters: number;
    spec: Spec;
    warnings: string[];
    rates: { step: number; learning_rate: number }[];
  }
  interface Job extends Work {
    spec: Spec;
    sweep: string | null;
    kernel: string | null;
    node: string | null;
    progress: {
      epoch: number;
      epochs: number;
      step: number;
      steps: number;
      loss: Figure;
      seconds: number;
      samples_per_second: Figure;
      eta_seconds: Figure;
    };
    result: null | {
      loss: Figure;
      validation_loss: Figure;
      validation_accuracy?: Figure;
      validation_r2?: Figure;
      best_epoch: Figure;
      metrics: Metrics | null;
      known_group_metrics?: Metrics;
      model?: { members: number; parameters: number; recipes: RecipeResult[] };
    };
    diagnosis: { kind: string; evidence: string; advice: string }[];
  }

  interface Point {
    x: number;
    step: number;
    epoch: number;
    loss: Figure;
    learning_rate: Figure;
    grad_norm: Figure;
    loss_min?: Figure;
    loss_max?: Figure;
    smoothed?: Figure;
    validation_loss?: Figure;
    validation_accuracy?: Figure;
    validation_r2?: Figure;
  }
  interface Curve {
    job: string;
    points: Point[];
  }

  type ScoreName =
    | "accuracy"
    | "precision"
    | "recall"
    | "f1"
    | "average_precision"
    | "auc"
    | "log_loss"
    | "brier"
    | "r2"
    | "d2"
    | "rmse"
    | "mae"
    | "loss";
  type Scores = Partial<Record<ScoreName, Figure>>;
  interface TargetMetrics extends Scores {
    name: string;
  }
  interface Metrics extends Scores {
    rows: number;
    intervals: Partial<Record<ScoreName, Interval>>;
    baseline: Scores;
    positive_class?: string | null;
    threshold?: Figure;
    calibration?: { rows: number; probability: number; observed: number }[];
    precision_recall?: { threshold: number; precision: number; recall: number }[] | null;
    targets?: TargetMetrics[];
    classes?: string[];
    confusion_matrix?: number[][] | null;
    warnings: string[];
  }
  /** Of a regression. */
  type ByTarget = Figure | Figure[];
  interface ValidationRows {
    total: number;
    targets: string[];
    rows: {
      row: number;
      truth: ByTarget;
      prediction: ByTarget;
      lower?: ByTarget;
      upper?: ByTarget;
    }[];
  }
  interface Predictions {
    predictions: (string | number | number[] | null)[];
    classes?: string[];
    probabilities?: number[][];
    lower?: ByTarget[];
    upper?: ByTarget[];
    targets?: string[];
    warnings: string[];
  }

  interface Explained extends Predictions {
    contributions: Record<string, Figure | Figure[]>[];
    base: (Figure | Figure[])[];
    explained_classes?: string[];
  }
  interface Importance {
    metric: "r2" | "d2" | "log_loss";
    measured_on: "validation" | "training" | "dataset";
    rows: number;
    columns: { name: string; importance: Figure; interval: [Figure, Figure] }[];
    warnings: string[];
  }

  interface Estimate {
    mean: Figure;
    interval: [number, number] | null;
  }
  interface Rank extends Estimate {
    validation_interval: [number, number] | null;
    params: Record<string, unknown>;
    jobs: string[];
    loss: Figure;
    metric: Figure;
    stage: number;
    epochs: number;
    pending: number;
    diverged: number;
    lost: number;
  }
  interface Contender extends Estimate {
    label: string;
    learning_rate: Figure;
    rate_at_edge: boolean;
    diverged: number;
    jobs: string[];
    steps_to_target: Estimate;
    seconds_to_target: Estimate;
  }
  interface Sweep extends Work {
    kind: "search" | "comparison" | "range_test";
    spec: object;
    rank_by: string;
    figure: string | null;
    baseline: Figure;
    winner: null | {
      summary: string;
      score: Figure;
      interval: [number, number] | null;
      uncorrected: Figure;
      candidates: number;
    };
    best_job: string | null;
    progress: { round: number; rounds: number; trials: number; pending: number; steps: number };
    leaderboard: Rank[];
    comparison: null | {
      summary: string;
      target_loss: Figure;
      contenders: Contender[];
      pairs: { difference: Estimate; p_value: Figure; verdict: string }[];
    };
    range_test: null | {
      summary: string;
      suggested_rate: Figure;
      points: { learning_rate: number; loss: Figure }[];
    };
  }
}

declare const Dygraph: typeof import("dygraphs").default & {
  PLUGINS: unknown[];
  numericTicks: import("dygraphs").dygraphs.Ticker;
  Plugins: Record<string, unknown>;
};

interface Window {
  trustedTypes?: {
    createPolicy(name: string, rules: { createHTML(text: string): string }): unknown;
  };
}
